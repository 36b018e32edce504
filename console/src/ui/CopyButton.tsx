import { useMutation } from "@tanstack/react-query";

export function CopyButton({ text }: { text: string }) {
  const copy = useMutation({ mutationFn: () => navigator.clipboard.writeText(text) });
  return (
    <button onClick={() => copy.mutate()}>
      {copy.isSuccess ? "Copied" : copy.isError ? "Select it, and copy it yourself" : "Copy"}
    </button>
  );
}
