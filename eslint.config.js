import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

export default defineConfig(
  globalIgnores(['**/dist/', 'bin/']),
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: ['**/*.{js,cjs,mjs}'], ignores: ['web/assets/**', 'sdk/js/src/**'], languageOptions: { globals: globals.node } },
  { files: ['web/**/*.js', 'sdk/js/src/**/*.js'], languageOptions: { globals: globals.browser } },
  { files: ['**/*.ts'], extends: [ts.configs.recommended] },
  {
    files: ['sdk/js/src/**/*.{js,ts}'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
