import type { Settings } from '../../config/options.js';
import { hasVariable, type ServiceModel } from './model.js';
import type { Request } from './request.js';
import type { Service, Warn } from './service.js';

export type ReleaseOn = Settings['release-on'];

export interface RestartPolicy {
  when: 'no' | 'on-failure' | 'always';
  /** Docker gives up after so many tries. */
  isLimited: boolean;
}

/** `deploy.restart_policy` outranks `restart`, as it does for compose. */
export function restartPolicy({ resolved: { restart = 'no', deploy } }: Service): RestartPolicy {
  const [word = '', tries] = deploy?.restart_policy
    ? [deploy.restart_policy.condition, deploy.restart_policy.max_attempts]
    : restart.split(':');
  if (['always', 'unless-stopped', 'any'].includes(word)) return { when: 'always', isLimited: false };
  return word === 'on-failure' ? { when: word, isLimited: Number(tries) > 0 } : { when: 'no', isLimited: false };
}

/** Keystones that compose keeps running make a stack, which keeps its helpers. Others make a job. */
export function deriveReleaseOn({ settings, keystones, wrapped }: Request, warn: Warn): ReleaseOn {
  for (const { name, written } of wrapped) {
    if (hasVariable([written.restart, written.deploy?.restart_policy])) {
      warn(`the restart policy of ${name} has a variable: run inject again when its value changes`);
    }
  }
  const [asked] = settings['release-on'];
  if (asked) return asked.toLowerCase() as ReleaseOn;
  if (keystones.length === 0 || keystones.some((keystone) => restartPolicy(keystone).when === 'always')) return 'never';

  for (const { name, resolved } of keystones) {
    if (!resolved.ports?.length) continue;
    warn(
      `${name} has no \`restart: unless-stopped\`, so it is taken for a job, and \`compose restart ${name}\` would end the others: for a stack give --release-on never`,
    );
  }
  for (const { name } of keystones.filter((keystone) => restartPolicy(keystone).isLimited)) {
    warn(
      `no wrapper can count Docker's retries of ${name}, so the helpers stay, and \`up\` does not return, if all fail`,
    );
  }
  return 'exit';
}

/** Docker would start a released helper again and again, and `up` would never return. Its wrapper exits 0. */
export function restartOnFailureOnly({ resolved }: Service): Pick<ServiceModel, 'restart' | 'deploy'> {
  return resolved.deploy?.restart_policy
    ? { deploy: { restart_policy: { condition: 'on-failure' } } }
    : { restart: 'on-failure' };
}
