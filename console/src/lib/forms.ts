import type { KeyboardEvent, SyntheticEvent } from "react";

export const onSubmitted =
  (handle: (form: FormData) => void) => (event: SyntheticEvent<HTMLFormElement>) => {
    event.preventDefault();
    handle(new FormData(event.currentTarget));
  };

export const exactTextIn = (form: FormData, name: string) =>
  (form.get(name) as string | null) ?? "";
export const textIn = (form: FormData, name: string) => exactTextIn(form, name).trim();
export const optionalIn = (form: FormData, name: string) => textIn(form, name) || undefined;
export const fileIn = (form: FormData, name: string) => form.get(name) as File;

export function wordsIn(form: FormData, name: string) {
  return textIn(form, name).match(/[^\s,]+/g) ?? undefined;
}

export function submitOnControlEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
    event.currentTarget.form?.requestSubmit();
}
