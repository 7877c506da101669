// Reads from a pod which containers have a wrapper, where its executable is, and what the kubelet says of each.
import { posix } from 'node:path';
import * as v from 'valibot';
import { type Flags, splitArguments } from '../config/arguments.js';
import { isOptionName } from '../config/options.js';
import { attempt } from '../log/errors.js';
import { splitWords } from '../values/words.js';

const text = v.optional(v.string(), '');
const listOf = <Item extends v.GenericSchema>(item: Item): v.OptionalSchema<v.ArraySchema<Item, undefined>, []> =>
  v.optional(v.array(item), []);

const CONTAINER = v.object({
  name: v.string(),
  command: listOf(v.string()),
  args: listOf(v.string()),
  env: listOf(v.object({ name: v.string(), value: v.optional(v.string()) })),
  envFrom: listOf(v.unknown()),
  restartPolicy: text,
});

const WHY = { reason: text, message: text };
const TERMINATED = v.optional(v.object({ ...WHY, exitCode: v.number() }));
const STATUS = v.object({
  name: v.string(),
  state: v.optional(v.object({ waiting: v.optional(v.object(WHY)), terminated: TERMINATED }), {}),
  lastState: v.optional(v.object({ terminated: TERMINATED }), {}),
});

const MANIFEST = v.object({
  metadata: v.object({ name: v.string(), namespace: text, uid: v.string(), deletionTimestamp: v.nullish(v.string()) }),
  spec: v.object({ initContainers: listOf(CONTAINER), containers: v.array(CONTAINER) }),
  status: v.optional(
    v.object({
      ...WHY,
      phase: text,
      conditions: listOf(v.object({ ...WHY, status: v.string() })),
      initContainerStatuses: listOf(STATUS),
      containerStatuses: listOf(STATUS),
    }),
    {},
  ),
});

/** A group takes every wrapper of its graveyard that is left over for its own, so it is asked last. */
export function inAskingOrder<Wrapped extends Pick<Container, 'wrapper'>>(containers: readonly Wrapped[]): Wrapped[] {
  return containers.toSorted((a, b) => Number(a.wrapper?.isGroup ?? false) - Number(b.wrapper?.isGroup ?? false));
}

export const POD = v.pipe(MANIFEST, v.transform(podOf));

/** The subcommands that a script may run before it starts its wrapper. */
const SUBCOMMAND = /^(wait|status|stop|restart|notify|install)$/;

export const NO_WRAPPER =
  'its spec shows no wrapper: put epitaph in a command, or for an ENTRYPOINT set EPITAPH_NAME in the env';

export interface Pod {
  name: string;
  namespace: string;
  uid: string;
  isTerminating: boolean;
  containers: Container[];
}

export interface Container {
  name: string;
  /** An init container that is no sidecar. */
  isSetup: boolean;
  wrapper: WrapperSpec | undefined;
  /** Why the container is not running, if it is not. */
  down: { reason: string; message: string; exitCode?: number } | undefined;
}

export interface WrapperSpec {
  executable: string;
  /** The container runs `epitaph up`. */
  isGroup: boolean;
  /** As the spec has them, with any $(VARIABLE). Its variables are left to the pod, since `kubectl exec` gets them too. */
  flags: Pick<Flags, 'name' | 'graveyard' | 'run-id'>;
  /** The text in which the spec declares notifiers. It is undefined if they may come from elsewhere. */
  notifiers: string | undefined;
}

function podOf({ metadata, spec, status }: v.InferOutput<typeof MANIFEST>): Pod {
  const statuses = [...status.initContainerStatuses, ...status.containerStatuses];
  const downOf = (name: string): Container['down'] => {
    const found = statuses.find((one) => one.name === name);
    if (!found) {
      const { reason, message } = status.conditions.find((one) => one.status === 'False') ?? status;
      return status.phase === 'Running' ? undefined : { reason: reason || status.phase, message };
    }
    const { waiting, terminated } = found.state;
    const last = found.lastState.terminated;
    if (!waiting || !last) return waiting ?? terminated;
    return { reason: waiting.reason, message: `it last exited with ${last.exitCode}: ${last.message || last.reason}` };
  };
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    isTerminating: Boolean(metadata.deletionTimestamp),
    containers: [...spec.initContainers, ...spec.containers].map((container, place) => ({
      name: container.name,
      isSetup: place < spec.initContainers.length && container.restartPolicy !== 'Always',
      wrapper: wrapperOf(container),
      down: downOf(container.name),
    })),
  };
}

function wrapperOf({ name, command, args, env, envFrom }: v.InferOutput<typeof CONTAINER>): WrapperSpec | undefined {
  const words = [...command, ...args].flatMap((word, place, all) =>
    /^-[a-z]*c$/.test(all[place - 1] ?? '') ? wordsOfScript(word) : word,
  );
  const isInjected = words.some((word) => /^--(keystones|platform-restart)=/.test(word));
  // A launcher, such as tini or a shell, may stand in front. `inject --executable` allows any file name.
  const at = words.findIndex((word, place) =>
    /^epitaph(-linux-\w+)?$/.test(posix.basename(word))
      ? startsWrapper(words[place - 1], words[place + 1] ?? '')
      : isInjected && words[place + 1] === `--name=${name}`,
  );
  const own = at >= 0 ? words.slice(at + 1) : command.length === 0 ? args : [];
  const isGroup = at >= 0 && own[0] === 'up';
  const { flags, problems } = splitArguments(isGroup ? own.filter(isAboutGraveyard) : own);
  // With an ENTRYPOINT, the spec has only the variables or the flags. Many programs have a --name of their own.
  const hasFlags = flags.name && problems.length === 0 && (flags.notifier ?? own.includes('--'));
  if (at < 0 && !hasFlags && !env.some((variable) => /^EPITAPH_(NAME|NOTIFIER)$/.test(variable.name))) return undefined;
  const variable = env.findLast((one) => one.name === 'EPITAPH_NOTIFIER');
  const isKnown = !isGroup && (variable ? variable.value !== undefined : envFrom.length === 0);
  return {
    executable: words[at] ?? 'epitaph',
    isGroup,
    flags: { name: flags.name, graveyard: flags.graveyard, 'run-id': flags['run-id'] },
    notifiers: flags.notifier?.join('\n') ?? (isKnown ? (variable?.value ?? '') : undefined),
  };
}

/** A shell's $NAME is written as the kubelet's $(NAME), so that the pod fills in both alike. */
function wordsOfScript(script: string): string[] {
  const code = script.replace(/(^|\s)#.*/g, '').replace(/\$(?:\{(\w+)\}|(\w+))/g, '$$($1$2)');
  return attempt(() => splitWords(code)) ?? code.split(/\s+/);
}

/** Tells `epitaph --name db` from `epitaph wait db`, and from a database that is named epitaph. */
function startsWrapper(before: string | undefined, next: string): boolean {
  if (next === 'up' || isOptionName(/^--([a-z-]+)/.exec(next)?.[1] ?? '')) return true;
  const isCommand = before === undefined || /^(--|-[a-z]*c|exec|&&)$|;$/.test(before);
  return next === '--' || (isCommand && !SUBCOMMAND.test(next));
}

function isAboutGraveyard(word: string, place: number, words: readonly string[]): boolean {
  return word.startsWith('--graveyard') || words[place - 1] === '--graveyard';
}
