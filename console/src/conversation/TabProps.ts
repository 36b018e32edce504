import type { Address } from "../api/address";
import type { ConversationDetail } from "../api/types";

export interface TabProps {
  address: Address;
  conversation: ConversationDetail;
}
