import assert from "node:assert/strict";
import fs from "node:fs";
import { after } from "node:test";

import { ORDINARY, testAs } from "../../e2e/support/install.mjs";
import { serve } from "../../e2e/support/server.mjs";
import { launchChromium } from "./chromium.mjs";

const PATIENCE_MS = 30_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);
const PREVIEW_HOST = /^\d+-[0-9a-f]{56}\.(localhost|carrel\.localhost|previews\.test)$/;

/** A browser tab on the console, with what a person does there. */
export class Tab {
  /** Uncaught errors, breaches of the content security policy, and requests to other servers. */
  faults = [];

  static async open(browser, install, server, options) {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 800 },
      locale: "en-US",
      timezoneId: "UTC",
      ...options,
    });
    install.cleanUps.push(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const tab = Object.assign(new Tab(), { install, server, page });
    page.on("pageerror", (error) => tab.faults.push(error.stack));
    page.on("console", (message) => {
      if (/Content.Security.Policy/i.test(message.text())) tab.faults.push(message.text());
    });
    page.on("request", (request) => {
      const { origin, hostname } = new URL(request.url());
      if (origin !== server.url && !PREVIEW_HOST.test(hostname)) tab.faults.push(request.url());
    });
    return tab;
  }

  /** Follows the link of `carrel console ...flags`, and returns it. */
  async signIn(...flags) {
    const { url } = await this.install.json("console", "--no-open", ...flags);
    await this.page.goto(this.server.url + url.slice(url.indexOf("/console/")));
    await this.heading("Conversations").waitFor();
    return url;
  }

  go(route, params = {}) {
    return this.page.goto(`${this.server.url}/console/#/${route}?${new URLSearchParams(params)}`);
  }

  heading = (name) => this.page.getByRole("heading", { name, exact: true });
  link = (name) => this.page.getByRole("link", { name, exact: true });
  field = (label) => this.page.getByLabel(label, { exact: true });
  row = (hasText) => this.page.getByRole("row").filter({ hasText });
  press = (name, within = this.page) => within.getByRole("button", { name, exact: true }).click();

  shows(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** The timeline's entries of one type of event. */
  entry = (type, hasText) => this.page.locator(`.entry[data-type=${type}]`, { hasText });

  /** Signs in, and opens a tab of the conversation "c". */
  async enter(tab) {
    await this.signIn();
    await this.go("conversation", { id: "c", tab });
  }

  upload = (...files) => this.page.locator("input[type=file]").setInputFiles(files);

  /** Presses a button, and returns the file that it downloads. */
  async download(button) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(button)]);
    return { name: download.suggestedFilename(), bytes: fs.readFileSync(await download.path()) };
  }

  /** Fills in the open dialog, submits it, and waits for it to close. */
  async confirm(button, fields = {}) {
    const dialog = this.page.getByRole("dialog");
    for (const [label, value] of Object.entries(fields)) {
      const field = dialog.getByLabel(label, { exact: true });
      await (value.buffer ? field.setInputFiles(value) : field.fill(value));
    }
    await this.press(button, dialog);
    await dialog.waitFor({ state: "detached" });
  }

  async prompt(text) {
    await this.field("Prompt").fill(text);
    await this.press("Send");
  }

  /** Replaces the editor's text. */
  async edit(source) {
    await this.page.locator(".cm-content").press("Control+a");
    await this.page.keyboard.press("Backspace");
    await this.page.keyboard.insertText(source);
  }

  async type(line) {
    await this.page.locator(".xterm-helper-textarea").focus();
    await this.page.keyboard.insertText(line);
    await this.page.keyboard.press("Enter");
  }
}

/** Gives a function that declares a test as `body(tab, t)`. The file's tests share one browser. */
export function inBrowser() {
  let browser;
  after(async () => (await browser)?.close());
  return (name, body) =>
    testAs(ORDINARY, name, async (install, t) => {
      browser ??= launchChromium();
      const tab = await Tab.open(await browser, install, await serve(install));
      await body(tab, t);
      assert.deepEqual(tab.faults, []);
    });
}

export const asFile = (name, content) => ({
  name,
  mimeType: "application/octet-stream",
  buffer: Buffer.from(content),
});
