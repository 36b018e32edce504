// xterm.js makes <style> elements and sets style attributes, and has no option for a nonce. These
// two shims let it do so without 'unsafe-inline'. Markup gains nothing by them, only scripts do.
import { styleNonce } from "../lib/styleNonce";

const createElement = document.createElement.bind(document);

document.createElement = (tag: string, options?: ElementCreationOptions) => {
  const element = createElement(tag, options);
  if (tag === "style") element.nonce = styleNonce;
  return element;
};

HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};
