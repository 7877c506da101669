import { restart } from './requests.js';

export const { run } = restart;
