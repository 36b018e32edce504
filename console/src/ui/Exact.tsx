const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

/** Shows a name with the characters spelled out that could make it pass for another. */
export function Exact({ children, lines = false }: { children: string; lines?: boolean }) {
  return (
    <bdi className="exact" dir="ltr">
      {children.split(UNSEEN).map((part, index) =>
        index % 2 === 0 || (lines && (part === "\n" || part === "\t")) ? (
          part
        ) : (
          <span className="unseen" key={index}>
            U+{part.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}
          </span>
        ),
      )}
    </bdi>
  );
}
