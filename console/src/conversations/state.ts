import type { Conversation } from "../api/types";

/** A snapshot or template of the E2B API, which never runs. */
export const isSnapshot = ({ booking }: Conversation) => booking?.state === "snapshot";

export const shownStateOf = ({ state, booking }: Conversation) =>
  booking && booking.state !== "running" ? booking.state : state;
