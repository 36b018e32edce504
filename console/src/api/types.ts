import type { components } from "./carrel-api";

type Schemas = components["schemas"];

export type Approval = Schemas["Approval"];
export type Conversation = Schemas["Conversation"];
export type Denial = Schemas["Denial"];
export type Environment = Schemas["Environment"];
export type ErrorDetail = Schemas["ErrorDetail"];
export type NewToken = Schemas["NewToken"];
export type Outcome = Schemas["Outcome"];
export type Overview = Schemas["Overview"];
export type PendingCall = Schemas["PendingCall"];
export type Token = Schemas["Token"];
export type TrailEvent = Schemas["Event"];
