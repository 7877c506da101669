import { EXIT_CODES } from '../../config/platform-restart.js';
import type { ServiceModel } from './model.js';
import type { Service } from './service.js';

export interface RestartPolicy {
  when: 'no' | 'on-failure' | 'always';
  /** Docker gives up after so many tries. */
  isLimited: boolean;
}

export const RETRIED_CODES = { no: [], 'on-failure': EXIT_CODES.slice(1), always: EXIT_CODES };

/** `deploy.restart_policy` outranks `restart`, as it does for compose. */
export function restartPolicy({ resolved: { restart = 'no', deploy } }: Service): RestartPolicy {
  const [word = '', tries] = deploy?.restart_policy
    ? [deploy.restart_policy.condition, deploy.restart_policy.max_attempts]
    : restart.split(':');
  if (['always', 'unless-stopped', 'any'].includes(word)) return { when: 'always', isLimited: false };
  return word === 'on-failure' ? { when: word, isLimited: Number(tries) > 0 } : { when: 'no', isLimited: false };
}

/** Docker would start a released helper again and again, and `up` would never return. Its wrapper exits 0. */
export function restartOnFailureOnly({ resolved }: Service): Pick<ServiceModel, 'restart' | 'deploy'> {
  return resolved.deploy?.restart_policy
    ? { deploy: { restart_policy: { condition: 'on-failure' } } }
    : { restart: 'on-failure' };
}
