import type { Address } from "../api/address";
import { hasCode, promptly } from "../api/client";
import { fetchNewestEvents } from "../api/queries";
import type { TrailEvent } from "../api/types";
import { foldIntoEntries } from "./entries";
import { followEvents } from "./eventStream";

const PAGE_SIZE = 100;
const EARLIER_PAGE_SIZE = 500;
const SCREENFUL = 30;
const MOST_UNASKED = 5000;
const MOST_FOLLOWED = 20_000;
const RETRY_MS = 1000;
const REDRAW_MS = 50;

export interface TrailState {
  /** Oldest first, without gaps. Undefined until the first page has come. */
  events?: TrailEvent[];
  earlierCursor: string | null;
  link: "connecting" | "live" | "broken";
  error: Error | null;
}

/** The newest events of a conversation, kept current for as long as someone is subscribed. */
export class Trail {
  #state: TrailState = { earlierCursor: null, link: "connecting", error: null };
  #published = this.#state;
  #followed = 0;
  #notify = () => {};
  #redraw?: number;
  readonly #address: Address;

  constructor(address: Address) {
    this.#address = address;
  }

  readonly snapshot = () => this.#published;

  readonly subscribe = (notify: () => void) => {
    this.#notify = notify;
    let following = new AbortController();
    // A browser has six connections to a server, so hidden tabs must not each hold one.
    const followIfVisible = () => {
      following.abort();
      following = new AbortController();
      this.#set({ link: "connecting" });
      if (!document.hidden) void this.#keepFollowing(following.signal);
    };
    followIfVisible();
    document.addEventListener("visibilitychange", followIfVisible);
    return () => {
      document.removeEventListener("visibilitychange", followIfVisible);
      following.abort();
    };
  };

  async loadEarlier(signal?: AbortSignal) {
    const cursor = this.#state.earlierCursor;
    if (!cursor) return;
    const page = await this.#page({ limit: EARLIER_PAGE_SIZE, cursor }, signal);
    if (cursor !== this.#state.earlierCursor) return;
    this.#set({ ...page, events: [...page.events, ...(this.#state.events ?? [])] });
  }

  async #page(query: { limit: number; cursor?: string }, signal?: AbortSignal) {
    const { events, next_cursor } = await fetchNewestEvents(this.#address, query, signal);
    return { events: events.toReversed(), earlierCursor: next_cursor };
  }

  /** A message comes in many small pieces, so a page of events can be less than one entry. */
  async #fillScreen(signal: AbortSignal) {
    const wantsMore = ({ events = [], earlierCursor }: TrailState) =>
      earlierCursor && events.length < MOST_UNASKED && foldIntoEntries(events).length < SCREENFUL;
    while (wantsMore(this.#state)) await this.loadEarlier(promptly(signal));
  }

  async #keepFollowing(signal: AbortSignal) {
    while (!signal.aborted) {
      const error = await this.#follow(signal).then(
        () => null,
        (thrown: Error) => thrown,
      );
      if (signal.aborted) return;
      this.#set({ link: "broken", error });
      if (hasCode(error, "forbidden") || hasCode(error, "not_granted")) return;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  async #follow(signal: AbortSignal) {
    if (!this.#state.events || this.#followed > MOST_FOLLOWED) {
      this.#set(await this.#page({ limit: PAGE_SIZE }, promptly(signal)));
      this.#followed = 0;
      await this.#fillScreen(signal);
    }
    // Starting afresh from the newest page bounds the memory of a tab that stays open for days.
    const full = new AbortController();
    const after = this.#state.events?.at(-1)?.seq ?? 0;
    await followEvents(this.#address, after, AbortSignal.any([signal, full.signal]), {
      onOpen: () => this.#set({ link: "live", error: null }),
      onEvents: (events) => {
        this.#state = { ...this.#state, events: this.#state.events!.concat(events) };
        this.#redraw ??= setTimeout(() => this.#set({}), REDRAW_MS);
        this.#followed += events.length;
        if (this.#followed > MOST_FOLLOWED) full.abort();
      },
    });
  }

  #set(change: Partial<TrailState>) {
    clearTimeout(this.#redraw);
    this.#redraw = undefined;
    this.#published = this.#state = { ...this.#state, ...change };
    this.#notify();
  }
}
