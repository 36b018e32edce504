// Writes one request's answer to its connection.

/** `api` is one of the modules beside this one, and `answer` is what the model would say. */
export class Reply {
  #events = 0;

  constructor(outgoing, api, request, answer) {
    Object.assign(this, { outgoing, api, request, answer });
  }

  /** Sends a response that is not a stream. */
  send({ status, headers, body }) {
    this.outgoing.writeHead(status, { "content-type": "application/json", ...headers });
    this.outgoing.end(typeof body === "string" ? body : JSON.stringify(body));
  }

  /** Resolves once the bytes have left, so that a cut connection does not lose them. */
  write(bytes, type = "text/event-stream") {
    if (!this.outgoing.headersSent) {
      this.outgoing.writeHead(200, { "content-type": type, "cache-control": "no-cache" });
    }
    return new Promise((resolve) => this.outgoing.write(bytes, resolve));
  }

  writeEvent(event) {
    if (Buffer.isBuffer(event)) return this.write(event);
    if (typeof event === "string") return this.write(`data: ${event}\n\n`);
    const label = this.api.namedEvents ? `event: ${event.type}\n` : "";
    const number = this.api.numbersEvents ? { sequence_number: this.#events++ } : {};
    return this.write(`${label}data: ${JSON.stringify({ ...event, ...number })}\n\n`);
  }

  /** Sends the whole answer, with these changes. */
  async finish(changes) {
    const answer = { ...this.answer, ...changes };
    if (!this.request.streams) {
      answer.held?.markStarted();
      await answer.held?.released;
      return this.send({ status: 200, body: this.api.whole(answer) });
    }
    for await (const event of this.api.stream(answer, this.request.body)) this.writeEvent(event);
    this.outgoing.end();
  }

  /** Sends the events that come before any content. */
  async writeOpening() {
    await this.write("");
    const events = this.api.stream(this.answer, this.request.body);
    for (let sent = 0; sent < this.api.eventsBeforeContent; sent++) {
      await this.writeEvent((await events.next()).value);
    }
  }

  /** Sends the answer up to its first piece of content, or half of it if it is not a stream. */
  async writeStart() {
    if (!this.request.streams) {
      const whole = JSON.stringify(this.api.whole(this.answer));
      return this.write(whole.slice(0, whole.length / 2), "application/json");
    }
    for await (const event of this.api.stream(this.answer, this.request.body)) {
      await this.writeEvent(event);
      if (this.api.isContent(event)) return;
    }
  }
}
