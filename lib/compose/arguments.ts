// Parses the arguments of a compose verb, as far as we act on them. Compose itself validates them.
import { parseArgs, type ParseArgsConfig } from 'node:util';

/** Each entry is a flag's long name, and then its short name if it has one. */
const flagsWithValues = (...names: string[]): ParseArgsConfig['options'] =>
  Object.fromEntries(
    names.map((text) => {
      const [name = '', short] = text.split(' ');
      return [name, { type: 'string', ...(short && { short }) }];
    }),
  );

/** These flags of `run` and `up` take a value. Any flag that is not listed takes none. */
const RUN_FLAGS = flagsWithValues(
  ...['env e', 'env-from-file', 'label l', 'labels', 'name', 'user u', 'workdir w', 'entrypoint'],
  ...['cap-add', 'cap-drop', 'volume v', 'volumes', 'publish p', 'pull'],
);
const UP_FLAGS = flagsWithValues('attach', 'no-attach', 'exit-code-from', 'pull', 'scale', 'timeout t', 'wait-timeout');
const SWITCHES = {
  detach: { type: 'boolean', short: 'd' },
  help: { type: 'boolean', short: 'h' },
  'renew-anon-volumes': { type: 'boolean', short: 'V' },
} as const;

interface Flag {
  name: string;
  value: string | undefined;
  /** The flag's position in `words`. */
  index: number;
}

export class VerbArguments {
  /** The services that the arguments name. `run` has exactly one. */
  readonly services: string[] = [];
  /** For `run`, the words after the service. */
  readonly command: readonly string[] = [];
  private readonly flags: Flag[] = [];
  /** The words that are flags or their values, by position. */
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
        const isValueNextWord = value !== undefined && !token.inlineValue;
        for (const at of isValueNextWord ? [index, index + 1] : [index]) this.flagWords.set(at, words[at] ?? '');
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
      const flag = this.flags.findLast((other) => other.name === name);
      return flag !== undefined && !/^(false|f|0)$/i.test(flag.value ?? '');
    });
  }

  valuesOf(name: string): string[] {
    return this.flags.flatMap((flag) => (flag.name === name ? (flag.value ?? []) : []));
  }

  isScaledToZero(service: string): boolean {
    return this.valuesOf('scale').includes(`${service}=0`);
  }

  /** Returns the verb and its arguments, with changes. Only long flags that take no value can be left out. */
  rewrite({ add, leaveOut, services = this.services }: Rewriting): string[] {
    const dropped = this.flags.filter(({ name }) => leaveOut.includes(name)).map(({ index }) => index);
    const kept = [...this.flagWords].flatMap(([index, word]) => (dropped.includes(index) ? [] : word));
    return [this.verb, ...kept, ...add, ...services, ...this.command];
  }
}

export interface Rewriting {
  add: readonly string[];
  leaveOut: readonly string[];
  services?: readonly string[];
}
