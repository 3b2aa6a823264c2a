import js from "@eslint/js";

// The type checker knows the browser's globals.
export default [js.configs.recommended, { files: ["src/api/page/*.js"], rules: { "no-undef": "off" } }];
