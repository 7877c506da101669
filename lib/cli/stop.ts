import { stop } from './requests.js';

export const { run } = stop;
