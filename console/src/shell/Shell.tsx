import { useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";

import { approvalsQuery } from "../api/queries";
import { UploadNotes } from "../files/UploadNotes";
import { useRoute } from "../lib/route";
import { CrashBoundary } from "../ui/CrashBoundary";
import { Empty } from "../ui/Empty";
import { DialogHost } from "../ui/FormDialog";
import { KeptSession } from "./KeptSession";
import { type Page, PAGES } from "./pages";
import { useSession } from "./session";
import { Sidebar } from "./Sidebar";

function Content({ page }: { page?: Page }) {
  const { admin } = useSession();
  if (!page) return <Empty title="There is no such page." />;
  if (page.adminOnly && !admin)
    return <Empty title="This page needs an admin's token." command="carrel console" />;
  return <page.View />;
}

export function Shell() {
  const route = useRoute();
  const page = PAGES.find(({ name }) => name === route.page);
  const approvals = useQuery(approvalsQuery);
  const waiting = approvals.isSuccess ? approvals.data.length : 0;
  const main = useRef<HTMLElement>(null);

  const subject = route.params.id ?? route.params.name ?? page?.title ?? "Not found";
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${subject} · Carrel`;
  }, [subject, waiting]);

  // The link that was followed may be gone, and the keyboard's place with it.
  useEffect(() => {
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
  }, [page]);

  return (
    <div className="shell">
      <Sidebar
        current={page?.beneath ?? page?.name}
        waiting={waiting}
        onSkip={() => main.current?.focus()}
      />
      <main ref={main} tabIndex={-1}>
        <KeptSession />
        <UploadNotes />
        <CrashBoundary key={route.page}>
          <Content page={page} />
        </CrashBoundary>
      </main>
      <DialogHost />
    </div>
  );
}
