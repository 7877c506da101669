import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import t from 'tap';
import { joinWords, splitWords } from '../../lib/values/words.js';

const seed = 20260301;

t.test('words are split as sh splits them', async (t) => {
  const join = (parts) => parts.join('');
  const some = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 4 }).map(join);
  const piece = fc.oneof(
    some('a', 'é', ' ', '\t', '\\ ', '\\\\', '\\$', '\\"', "\\'", '\\\n'),
    some('a', ' ', '\\', '"', '$a', '\n').map((text) => `'${text}'`),
    some('a', ' ', "'", '\\\\', '\\"', '\\$', '\\a', '\\\n', '\n').map((text) => `"${text}"`),
  );
  const commands = fc.sample(fc.array(piece, { maxLength: 6 }).map(join), { seed, numRuns: 2000 });
  const script = commands.map(
    (command) => `set -- ${command}\nfor word; do printf '%s\\0' "$word"; done; printf '\\1'\n`,
  );
  const printed = execFileSync('sh', { input: script.join(''), encoding: 'utf8' })
    .split('\x01')
    .slice(0, -1);
  t.strictSame(
    commands.map(splitWords),
    printed.map((words) => words.split('\0').slice(0, -1)),
  );
});

t.test('nothing expands, and an open quote is refused', async (t) => {
  t.strictSame(splitWords('$a ${b} "$(c)" * ~ a;b #'), ['$a', '${b}', '$(c)', '*', '~', 'a;b', '#']);
  for (const command of ["'a", '"a', 'a\\', '"a\\"']) t.throws(() => splitWords(command), /quotes/);
});

t.test('joined words split into the same words', async (t) => {
  const lists = fc.sample(fc.array(fc.oneof(fc.string(), fc.string({ unit: 'binary' }))), { seed, numRuns: 1000 });
  t.strictSame(
    lists.map((words) => splitWords(joinWords(words))),
    lists,
  );
});
