import type { ReactNode } from "react";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** It holds sentences, and takes the room that the others leave. */
  prose?: boolean;
}

interface Props<Row> {
  label: string;
  rows: Row[];
  keyOf: (row: Row) => string;
  columns: (Column<Row> | false)[];
  actions?: (row: Row) => ReactNode;
  empty?: ReactNode;
}

/** At phone width each row becomes a card, with its cells named by `data-title`. */
export function Table<Row>({ label, rows, keyOf, columns, actions, empty }: Props<Row>) {
  if (rows.length === 0) return empty;
  const shown = columns.filter((column) => column !== false);
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {shown.map(({ title }) => (
              <th key={title}>{title}</th>
            ))}
            {actions && (
              <th>
                <span className="for-readers">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ title, cell, prose }) => (
                <td key={title} data-title={title}>
                  <div className={prose ? "cell prose" : "cell"}>{cell(row)}</div>
                </td>
              ))}
              {actions && <td className="actions">{actions(row)}</td>}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
