import { Fragment } from "react";

import { Exact } from "../ui/Exact";
import { readable } from "./paths";

export function Breadcrumbs({ path, onOpen }: { path: string; onOpen: (path: string) => void }) {
  const names = path.split("/").filter(Boolean);
  return (
    <nav className="breadcrumbs" aria-label="Path">
      <button className="link" aria-label="The root folder" onClick={() => onOpen("/")}>
        /
      </button>
      {names.map((name, index) =>
        index === names.length - 1 ? (
          <Exact key={index}>{readable(name)}</Exact>
        ) : (
          <Fragment key={index}>
            <button
              className="link"
              onClick={() => onOpen(`/${names.slice(0, index + 1).join("/")}`)}
            >
              <Exact>{readable(name)}</Exact>
            </button>
            /
          </Fragment>
        ),
      )}
    </nav>
  );
}
