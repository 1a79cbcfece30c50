// The theme is the system's, unless the user has switched to the other.

const root = document.documentElement;

export function restoreTheme() {
  root.style.colorScheme = localStorage.getItem("theme") ?? "";
}

export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (root.style.colorScheme === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  restoreTheme();
}
