import { useLayoutEffect, useRef } from "react";

const NEAR_END_PX = 24;

/** Keeps a scroller at the end of its one child as that grows, unless the reader has scrolled up. */
export function useScrollFromEnd() {
  const ref = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const scroller = ref.current!;
    let pinned = true;
    let lastTop = 0;
    const onScroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = scroller;
      if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) pinned = true;
      else if (scrollTop < lastTop) pinned = false;
      lastTop = scrollTop;
    };
    const observer = new ResizeObserver(() => {
      if (pinned) scroller.scrollTop = scroller.scrollHeight;
    });
    observer.observe(scroller);
    observer.observe(scroller.firstElementChild!);
    scroller.addEventListener("scroll", onScroll);
    return () => {
      observer.disconnect();
      scroller.removeEventListener("scroll", onScroll);
    };
  }, []);
  return ref;
}
