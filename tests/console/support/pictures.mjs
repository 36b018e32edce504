const SIZES = { phone: { width: 375, height: 800 }, wide: { width: 1280, height: 800 } };

/** Takes a picture in both themes and at both widths. Each file's path begins with `prefix`. */
export async function takePictures(page, prefix) {
  for (const [size, viewport] of Object.entries(SIZES)) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: `${prefix}-${size}-${colorScheme}.png`,
        fullPage: true,
        caret: "initial",
      });
    }
  }
}
