/** The daemon gives this cause also when only one file was discarded. */
export const noticeText = (text: string) =>
  text.replace("because its changes were discarded", "earlier, to discard one or more changes");
