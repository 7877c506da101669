import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

const source = ['bin/**/*.ts', 'lib/**/*.ts', 'tools/**/*.ts'];

// From the top down. A folder of lib/ may import only from those after it.
const layers = [
  'cli',
  'compose',
  'up',
  'notify',
  'status',
  'pods',
  'inject',
  'plan',
  'documents',
  'wrapper',
  'actions',
  'machine',
  'graveyard',
  'config',
  'probes',
  'process',
  'io',
  'values',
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

const assertion = (methods) => `CallExpression[callee.object.name='t'][callee.property.name=/^(${methods})$/]`;
const strictAssertions = [
  { selector: assertion('same|notSame|has|match'), message: "This takes '' for 0. Use the strict form." },
  {
    selector: `${assertion('matchStrict|hasStrict')} > :nth-child(2) Property > ArrayExpression[elements.length=0]`,
    message: 'In a pattern, [] matches every list. Use strictSame.',
  },
];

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
  { files: ['test/**'], rules: { 'no-restricted-syntax': ['error', ...strictAssertions] } },
];
