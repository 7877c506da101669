import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

const source = ['bin/**/*.ts', 'lib/**/*.ts', 'scripts/**/*.ts', 'bench/**/*.ts'];

// From the top down. A folder of lib/ may import only from those after it.
const layers = [
  'cli',
  'compose',
  'status',
  'up',
  'inject',
  'plan',
  'documents',
  'wrapper',
  'actions',
  'machine',
  'graveyard',
  'probes',
  'process',
  'io',
  'config',
  'log',
];
const layering = layers.slice(1).map((layer, index) => ({
  files: [`lib/${layer}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          { regex: `^(\\.\\./)+(${layers.slice(0, index + 1).join('|')})/`, message: 'Imports point down the layers.' },
        ],
      },
    ],
  },
}));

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
  ...layering,
];
