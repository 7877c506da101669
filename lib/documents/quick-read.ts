// Reads data with no regard to layout, several times quicker than parse.ts does.
import { defineScalarTag, FAILSAFE_SCHEMA, load, mapTag, mergeTag, NOT_RESOLVED, type Schema } from 'js-yaml';
import { breathe } from '../io/breathe.js';
import { Bare, plainData } from './data.js';

/** A piece is read in one go, with some 30 bytes of memory for each of its own. */
const PIECE_LENGTH = 65_536;
const LONGEST_PIECE = 1_000_000;

let schema: Schema | undefined;

/** Undefined if it cannot be read in this way. JSON comes with its own numbers and booleans, and YAML with `Bare`. */
export async function quickRead(text: string): Promise<unknown> {
  try {
    return /^\s*\{\s*"/.test(text) ? JSON.parse(text) : await readYaml(text);
  } catch {
    return undefined;
  }
}

async function readYaml(text: string): Promise<unknown> {
  schema ??= FAILSAFE_SCHEMA.withTags(
    mergeTag,
    {
      ...mapTag,
      addPair: (map, key, value) =>
        mapTag.addPair(map as Record<string, unknown>, key instanceof Bare ? key.source : key, value),
    },
    defineScalarTag('!bare', { implicit: true, resolve: resolveBare, identify: () => false }),
  );
  const parts: { items?: unknown }[] = [];
  for (const piece of cutList(text)) {
    if (piece.length > LONGEST_PIECE) return undefined;
    // With `json`, a repeated key is no error.
    parts.push(load(piece, { schema, json: true }) as object);
    await breathe();
  }
  if (parts.length === 1) return parts[0];
  return Object.assign({}, ...parts, { items: parts.flatMap(({ items }) => items) });
}

function resolveBare(source: string): Bare | typeof NOT_RESOLVED {
  const data = plainData(source);
  return data instanceof Bare ? data : NOT_RESOLVED;
}

/** Makes a long List into short ones. A cut in the wrong place, as in a quoted string, leaves a piece that cannot be read. */
function* cutList(text: string): Generator<string> {
  const items = text.search(/^items:/m);
  const dash = items < 0 ? undefined : /\n *- /.exec(text.slice(items))?.[0];
  let [head, start] = ['', 0];
  while (dash) {
    const end = text.indexOf(dash, Math.max(start, items) + PIECE_LENGTH) + 1;
    if (end === 0) break;
    yield head + text.slice(start, end);
    [head, start] = ['items:\n', end];
  }
  yield head + text.slice(start);
}
