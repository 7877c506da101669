import { LRUCache } from 'lru-cache';
import type { Flags } from '../../config/arguments.js';
import { type Config, loadConfig } from '../../config/config.js';
import type { Environment } from '../../config/environment.js';

/** Counted by the length of the keys. Pods of one Job, or of one List, mostly have the same options. */
const configs = new LRUCache<string, Config>({ max: 256, maxSize: 2 ** 20, sizeCalculation: (_, key) => key.length });

/** What a wrapper would make of these flags and variables. The result is shared, and must not be changed. */
export function wrapperConfig(flags: Flags, env: Environment): Config {
  const key = JSON.stringify([flags, env]);
  let config = configs.get(key);
  if (!config) configs.set(key, (config = loadConfig(flags, env)));
  return config;
}
