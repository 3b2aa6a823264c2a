import js from "@eslint/js";

// The type checker knows the browser's globals.
export default [js.configs.recommended, { files: ["web/*.js"], rules: { "no-undef": "off" } }];
