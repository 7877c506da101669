import { relative } from 'node:path';
import { buildNpmForm } from './build/npm-form.js';
import { root } from './build/paths.js';

console.error(`built ${relative(root, await buildNpmForm())}`);
