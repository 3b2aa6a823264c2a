import js from "@eslint/js";

export default [
  { ignores: ["web/vendor/"] },
  js.configs.recommended,
  // The type checker knows the browser's globals.
  { files: ["web/**/*.js"], rules: { "no-undef": "off" } },
];
