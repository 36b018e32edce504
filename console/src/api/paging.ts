const LARGEST_PAGE = 1000;

export async function allPages<Page extends { next_cursor: string | null }, Item>(
  fetchPage: (query: { limit: number; cursor?: string }) => Promise<{ data?: Page }>,
  itemsOf: (page: Page) => Item[],
) {
  const items: Item[] = [];
  let cursor: string | undefined;
  do {
    const page = (await fetchPage({ limit: LARGEST_PAGE, cursor })).data as Page;
    items.push(...itemsOf(page));
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
  return items;
}
