import js from '@eslint/js'
import globals from 'globals'

export default [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { ignores: ['web/**'], languageOptions: { globals: globals.nodeBuiltin } },
  // ./check names this file for the console too, from the top of the checkout.
  { files: ['web/**/*.js'], languageOptions: { globals: globals.browser } },
]
