// The options by which `notify` and `status` reach the wrappers of many pods.
import { type Command, Option } from 'commander';
import { readValue } from '../config/settings.js';
import { UsageError } from '../log/errors.js';
import type { Selection } from '../pods/kubectl.js';
import { BadValue, type Environment, parseLimit } from '../values/basic.js';

/** Each pod that is being asked takes a kubectl. */
const PODS_AT_ONCE = 16;

interface PodOptions {
  selection: Selection | undefined;
  /** Set if this command was started by another, through kubectl: see lib/pods/own-wrappers.ts. */
  inPod: string | undefined;
  parallelism: number;
}

/** `localOnly` are the options that mean nothing across pods. The returned function is for after the parse. */
export function addPodOptions(command: Command, env: Environment, ...localOnly: string[]): () => PodOptions {
  command
    .addOption(
      new Option('-l, --selector <LABELS>', 'Reach the wrappers in the matching pods, through kubectl.').conflicts([
        'graveyard',
        'runId',
        ...localOnly,
      ]),
    )
    .option('-n, --namespace <NAME>', "The pods' namespace. By default it is kubectl's.")
    .option('--context <NAME>', "The context of kubectl to use. By default it is kubectl's current one.")
    .option('--parallelism <N>', `How many to ask at once. By default, all wrappers or ${PODS_AT_ONCE} pods.`)
    .addOption(new Option('--in-pod <FLAGS>').hideHelp());
  return () => {
    const given =
      command.opts<Partial<Record<'selector' | 'namespace' | 'context' | 'parallelism' | 'inPod', string>>>();
    // An unset variable in `--selector "$APP"` must not come to mean every pod, or another cluster.
    const [selector, namespace, context] = (['selector', 'namespace', 'context'] as const).map((name) => {
      const text = given[name];
      if (text !== undefined && given.selector === undefined)
        throw new UsageError(`--${name} is for reaching pods: add --selector LABELS`);
      return text === undefined ? undefined : readValue(`--${name}`, text, parseFilled);
    });
    const { parallelism = selector === undefined ? 'unlimited' : String(PODS_AT_ONCE), inPod } = given;
    return {
      selection: selector === undefined ? undefined : { selector, namespace, context, env },
      inPod,
      parallelism: readValue('--parallelism', parallelism, parseParallelism),
    };
  };
}

function parseFilled(text: string): string {
  if (text === '') throw new BadValue('a value that is not empty');
  return text;
}

function parseParallelism(text: string): number {
  const limit = parseLimit(text);
  if (limit === 0) throw new BadValue('1 or more, or unlimited');
  return limit === 'unlimited' ? Infinity : limit;
}
