// A container's variables, and the $(NAME) references that the kubelet expands in them and in commands.
import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import type { Field } from '../../documents/field.js';
import { nameOf } from './workloads.js';

const OURS = /^(EPITAPH|KUBEXIT)_/;
const REFERENCE = /\$(?:\$|\(([^)]*)\))/g;
/** Without a limit, forty variables that each name the previous one twice would fill any memory. */
const MAX_EXPANDED_LENGTH = 2 ** 20;

type LookUp = (name: string) => string | undefined;

export interface Variable {
  name: string;
  /** Undefined if only the cluster knows the value. */
  text: string | undefined;
  where: Field;
}

/** The variables in a container's `env` that its wrapper reads, with their references expanded. */
export function readVariables(container: Field): Map<string, Variable> {
  const variables = new Map<string, Variable>();
  const all = container.get('env').items();
  if (!all.some((where) => OURS.test(nameOf(where)))) return variables;
  const lookUp = bounded((name) => variables.get(name)?.text);
  for (const where of all) {
    let known = where.get('valueFrom').isEmpty;
    const text = expand(where.get('value').optionalText() ?? '', (name) => {
      const earlier = lookUp(name);
      known &&= earlier !== undefined;
      return earlier;
    });
    variables.set(nameOf(where), { name: nameOf(where), text: known ? text : undefined, where });
  }
  return new Map([...variables].filter(([name]) => OURS.test(name)));
}

/**
 * In a probe, the kubelet expands each variable to its `value` as written, which is nothing if it has a `valueFrom`.
 */
export function expandInProbe(words: readonly string[], container: Field): string[] {
  const variables = container.get('env').items();
  const values = new Map(variables.map((variable) => [nameOf(variable), variable.get('value').optionalText() ?? '']));
  const lookUp = bounded((name) => values.get(name));
  return words.map((word) => expand(word, lookUp));
}

/** The variable by which a container sets a wrap option for itself. */
export function variableFor(option: OptionName, variables: ReadonlyMap<string, Variable>): Variable | undefined {
  if (variables.size === 0) return undefined;
  const { kubexit }: Option = OPTIONS[option];
  return [variableOf(option), ...(kubexit ? [variableOf(option, 'KUBEXIT')] : [])]
    .map((name) => variables.get(name))
    .find((variable) => variable && variable.text?.trim() !== '');
}

/** Expands as the kubelet does: `$(NAME)` is replaced if it is known and kept if not, and `$$` is `$`. */
export function expand(text: string, lookUp: LookUp): string {
  // After the last `)`, the pattern would scan to the end of the text for each `$(`, which takes quadratic time.
  const end = text.lastIndexOf(')') + 1;
  const expanded = text
    .slice(0, end)
    .replace(REFERENCE, (reference, name?: string) => (name === undefined ? '$' : (lookUp(name) ?? reference)));
  return expanded + text.slice(end).replaceAll('$$', '$');
}

/** Escapes the text so that the kubelet's expansion gives it back unchanged. */
export function escapeReferences(text: string): string {
  return text.replaceAll('$', () => '$$');
}

/** The returned function finds no more names after it has returned too much text. */
function bounded(lookUp: LookUp): LookUp {
  let length = 0;
  return (name) => {
    const text = lookUp(name);
    length += text?.length ?? 0;
    return length <= MAX_EXPANDED_LENGTH ? text : undefined;
  };
}
