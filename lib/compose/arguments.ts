// Reads as much of the arguments of compose's verbs as we act on. Compose itself checks them.
import { parseArgs, type ParseArgsConfig } from 'node:util';

const valued = (...names: string[]): ParseArgsConfig['options'] =>
  Object.fromEntries(
    names.map((text) => {
      const [name = '', short] = text.split(' ');
      return [name, { type: 'string', ...(short && { short }) }];
    }),
  );

/** A flag that is not listed takes no value. */
const RUN_FLAGS = valued(
  ...['env e', 'env-from-file', 'label l', 'labels', 'name', 'user u', 'workdir w', 'entrypoint'],
  ...['cap-add', 'cap-drop', 'volume v', 'volumes', 'publish p', 'pull'],
);
const UP_FLAGS = valued('attach', 'no-attach', 'exit-code-from', 'pull', 'scale', 'timeout t', 'wait-timeout');
const SWITCHES = {
  detach: { type: 'boolean', short: 'd' },
  help: { type: 'boolean', short: 'h' },
  'renew-anon-volumes': { type: 'boolean', short: 'V' },
} as const;

interface Flag {
  name: string;
  value: string | undefined;
  /** Where it is among the words. */
  index: number;
}

export class VerbArguments {
  /** The services that are named. `run` has one. */
  readonly services: string[] = [];
  /** For `run`, the words after the service. */
  readonly command: readonly string[] = [];
  private readonly flags: Flag[] = [];
  private readonly flagWords = new Map<number, string>();

  constructor(
    readonly verb: string,
    readonly words: readonly string[],
  ) {
    const options = { ...SWITCHES, ...(verb === 'run' ? RUN_FLAGS : UP_FLAGS) };
    // Compose takes -d=false, which parseArgs would read as a group of letters.
    const longNames = new Map<string, string>(Object.entries(options).map(([name, { short }]) => [short, name]));
    const args = words.map((word) =>
      word.replace(/^-(\w)=/, (_, short: string) => `--${longNames.get(short) ?? short}=`),
    );
    for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
      if (token.kind === 'option') {
        const { name, value, index } = token;
        const isApart = value !== undefined && !token.inlineValue;
        for (const at of isApart ? [index, index + 1] : [index]) this.flagWords.set(at, words[at] ?? '');
        this.flags.push({ name, index, value });
      } else if (token.kind === 'positional') {
        this.services.push(verb === 'scale' ? token.value.replace(/=.*/, '') : token.value);
        if (verb !== 'run') continue;
        this.command = words.slice(token.index + 1);
        break;
      }
    }
  }

  has(...names: string[]): boolean {
    return names.some((name) => {
      const flag = this.flags.findLast((one) => one.name === name);
      return flag !== undefined && !/^(false|f|0)$/i.test(flag.value ?? '');
    });
  }

  valuesOf(name: string): string[] {
    return this.flags.flatMap((flag) => (flag.name === name ? (flag.value ?? []) : []));
  }

  /** The verb and its arguments again. What is left out is a long flag with no value. */
  rewrite({ add = [], leaveOut = [], services = this.services }: Rewriting): string[] {
    const dropped = this.flags.filter(({ name }) => leaveOut.includes(name)).map(({ index }) => index);
    const kept = [...this.flagWords].flatMap(([index, word]) => (dropped.includes(index) ? [] : word));
    return [this.verb, ...kept, ...add, ...services, ...this.command];
  }
}

export interface Rewriting {
  add?: readonly string[];
  leaveOut?: readonly string[];
  services?: readonly string[];
}
