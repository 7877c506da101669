import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from 'shlex';
import { Sandbox, script } from '../sandbox.js';
import type { Container } from './plan.js';

/** The others leave without a hook, as most wrappers do. Their children show whether they were cut off. */
export function isInspected({ child }: Container): boolean {
  return child.DESCENDANT !== 'none' || child.ON_TERM === 'ignore';
}

/** One life of a container: a wrapper as PID 1 of a namespace of its own. */
export class Launch extends Sandbox {
  /** Its name and number, as they begin its lines in the journal. */
  readonly who: string;

  constructor(
    readonly container: Container,
    number: number,
    wrapper: readonly string[],
    directory: string,
  ) {
    const { name, child } = container;
    const who = `${name} ${number}`;
    const options = {
      NAME: name,
      GRAVEYARD: join(directory, 'graveyard'),
      ...(child.WARM_UP !== '0' && { READY: `file://${join(directory, `${who}.ready`)}` }),
      ...(isInspected(container) && { POST_STOP: `exec:sh ${quote(script('inspect.sh'))}`, ACTION_TIMEOUT: 'never' }),
      ...container.options,
    };
    const variables = Object.fromEntries(
      Object.entries(options).map(([option, value]) => [`EPITAPH_${option}`, value]),
    );
    const log = openSync(join(directory, 'log'), 'a');
    super([...wrapper, 'sh', script('pod/child.sh')], {
      cwd: directory,
      env: { PATH: process.env.PATH, KUBERNETES_SERVICE_HOST: 'none', NAME: name, WHO: who, ...child, ...variables },
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    this.who = who;
  }
}
