export type { Entry, Field as Value } from './field.js';
