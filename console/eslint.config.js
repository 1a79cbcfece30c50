// For the console, its tests and the examples. Run from the repository's root.

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const writesMarkup = ":matches(JSXIdentifier, Identifier)[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML)$/]";

export default [
  js.configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: ["**/*.{ts,tsx}"] })),
  { files: ["**/*.{ts,tsx}"], languageOptions: { parserOptions: { projectService: true } } },
  {
    rules: { "no-restricted-syntax": ["error", { selector: writesMarkup, message: "Names and payloads stay text." }] },
  },
];
