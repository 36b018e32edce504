const STORAGE_KEY = "carrel.theme";

export const storedTheme = () => localStorage.getItem(STORAGE_KEY) ?? "system";

export function applyStoredTheme() {
  document.documentElement.dataset.theme = storedTheme();
}

export function chooseTheme(theme: string) {
  localStorage.setItem(STORAGE_KEY, theme);
  applyStoredTheme();
}
