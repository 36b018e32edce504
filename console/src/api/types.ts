import type { components } from "../../../api/carrel-api";

type Schemas = components["schemas"];

export type Approval = Schemas["Approval"];
export type Applied = Schemas["Applied"];
export type Change = Schemas["Change"];
export type ChangeCounts = Schemas["ChangeCounts"];
export type Conversation = Schemas["Conversation"];
export type ConversationDetail = Schemas["ConversationDetail"];
export type Denial = Schemas["Denial"];
export type Environment = Schemas["Environment"];
export type ErrorDetail = Schemas["ErrorDetail"];
export type EventList = Schemas["EventList"];
export type Limits = Schemas["Limits"];
export type Log = Schemas["Log"];
export type NewToken = Schemas["NewToken"];
export type Outcome = Schemas["Outcome"];
export type Overview = Schemas["Overview"];
export type PendingCall = Schemas["PendingCall"];
export type StoredDenial = Schemas["StoredDenial"];
export type Token = Schemas["Token"];
export type TrailEvent = Schemas["Event"];
