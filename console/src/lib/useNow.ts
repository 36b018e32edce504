import { useEffect, useState } from "react";

import { serverNow } from "../api/serverClock";

export function useNow(everyMs: number) {
  const [now, setNow] = useState(serverNow);
  useEffect(() => {
    const timer = setInterval(() => setNow(serverNow()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}
