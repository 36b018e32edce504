import { type ReactNode, useState } from "react";

const FILES_PER_STEP = 100;
const MOST_OPEN_AT_FIRST = 8;

/** Each open file costs a request, so in a long list none starts open. */
export function FileList<File>(props: {
  files: File[];
  children: (file: File, startsOpen: boolean) => ReactNode;
}) {
  const { files } = props;
  const [room, setRoom] = useState(FILES_PER_STEP);
  return (
    <>
      {files.slice(0, room).map((file) => props.children(file, files.length <= MOST_OPEN_AT_FIRST))}
      {files.length > room && (
        <button onClick={() => setRoom(room + 4 * FILES_PER_STEP)}>
          Show more ({room.toLocaleString()} of {files.length.toLocaleString()} shown)
        </button>
      )}
    </>
  );
}
