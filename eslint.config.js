import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

const source = ['bin/**/*.ts', 'lib/**/*.ts', 'scripts/**/*.ts', 'bench/**/*.ts'];

export default [
  { ignores: ['dist', 'build', '.tap'] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { languageOptions: { globals: globals.node } },
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: source })),
  {
    files: source,
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
];
