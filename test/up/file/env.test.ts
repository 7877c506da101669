import t from 'tap';
import { savedForms } from '../../support/saved-forms.js';
import { processesOf, refusesAll } from '../../support/up-plan.js';

const envOf = async (t, content, { top = '', env = {} } = {}) => {
  const directory = t.testdir({ 'a.env': content });
  return (await processesOf(`${top}\nprocesses: {a: {command: x, env-file: a.env}}`, { directory, env })).a.env;
};

const ENV_FILE = String.raw`# a comment
PLAIN=two words # a comment
export EXPORTED = é
EMPTY=
NOTED= # a comment
URL=http://h/?a=b&c=d
  SINGLE='$a #b \n "c"' # a comment
DOUBLE="a\nb #c 'd'"
LINES="one
# two
THREE=3"
COLON: 5$
TWICE=1
TWICE=C:\temp
__proto__=x
`;

t.test('an env file means the same however it was saved', async (t) => {
  const expected = Object.entries({
    PLAIN: 'two words',
    EXPORTED: 'é',
    EMPTY: '',
    NOTED: '',
    URL: 'http://h/?a=b&c=d',
    SINGLE: '$a #b \\n "c"',
    DOUBLE: "a\nb #c 'd'",
    LINES: 'one\n# two\nTHREE=3',
    COLON: '5$',
    TWICE: 'C:\\temp',
    ['__proto__']: 'x',
  });
  // Spaces inside quotes count, and only YAML has documents.
  const forms = savedForms(ENV_FILE).filter(([title]) => !/spaces|documents/.test(String(title)));
  t.strictSame(await envOf(t, 'A=a  \nB="b"  \n'), { A: 'a', B: 'b' }, 'trailing spaces');
  for (const [title, bytes] of [['clean', ENV_FILE], ...forms])
    t.strictSame(Object.entries(await envOf(t, bytes)), expected, title);
});

t.test('a line that would be skipped or misread is refused, and its value is not shown', async (t) => {
  const cases = [
    ['hunter2', /not NAME=VALUE/],
    ['set A=hunter2', /not NAME=VALUE/],
    ['A\u00a0=hunter2', /U\+00A0/],
    ['A=hunter2#1', /has a #/],
    ['A=#hunter2', /has a #/],
    ['A="hunter2', /no closing quote/],
    ['A="hunter2\nB="b"', /goes on after its closing quote/],
    ["A='hunter2' B=b", /goes on after its closing quote/],
    ['A=`hunter2`', /starts with a quote that is not/],
    ['A=“hunter2”', /starts with a quote that is not/],
    [String.raw`A="hunter2\"s"`, /has an escape/],
    ['A=pa$hunter2', /single quotes, or set expand: true/],
    ['A=pa$hunter2', /a variable that is not set/, 'expand: true'],
    ['A=pa${!hunter2', /starts no variable/, 'expand: true'],
    ['EPITAPH_RESTART=hunter2', /write restart: beside command/],
    [Buffer.from('A=hunter2\xe9', 'latin1'), /not UTF-8/],
  ];
  for (const [line, cause, top] of cases) {
    const content = Buffer.concat([Buffer.from('OK="a\r\nb"\r\n'), Buffer.from(line)]);
    const error = await envOf(t, content, { top }).catch((error) => error);
    t.matchStrict(error, { exitCode: 2, message: cause }, String(cause));
    t.matchStrict(error.message, /a\.env:3: /);
    t.notMatch(error.message, /hunter/);
  }
  await t.rejects(envOf(t, '#'.repeat(2 ** 20 + 1)), /larger than 1 MiB/);
  await refusesAll(t, [
    ['env-file: no.env\nprocesses: {a: {command: x}}', /^up.yaml:1: cannot read "\/no.env" \(ENOENT\)/],
    ['env-file: dev\nprocesses: {a: {command: x}}', /^up.yaml:1: .*is a directory/],
    ['env: {EPITAPH_NAME: a}\nprocesses: {a: {command: x}}', /^up.yaml:1: .*an option of epitaph/],
  ]);
});

t.test('what is set nearer to a process wins, wherever its key stands', async (t) => {
  const directory = t.testdir({ one: 'A=one\nB=one\nC=one\nD=one\nE=one', two: 'B=two', own: 'D=own\nE=own' });
  const text = `
processes:
  a: {command: x, env: {E: env}, env-file: own}
  b: {command: x}
env: {C: top, D: top}
env-file: [one, two]
`;
  const { a, b } = await processesOf(text, { directory, env: { A: 'outer' } });
  t.strictSame(a.env, { A: 'one', B: 'two', C: 'top', D: 'own', E: 'env' });
  t.strictSame(b.env, { A: 'one', B: 'two', C: 'top', D: 'top', E: 'one' });
});

const env = { SET: 'v', EMPTY: '', WORDS: `a 'b' && $SET $&`, LIST: 'a,b', PROBE: 'exec:rm x' };
const expanding = (keys) => `expand: true\nprocesses:\n  b: {command: x}\n  a:\n    ${keys}\n`;

t.test('variables are written as in compose', async (t) => {
  const cases = {
    '$SET/${SET}x': 'v/vx',
    '$$SET $${SET} $$$SET': '$SET ${SET} $v',
    '$1 $(date) {5$}': '$1 $(date) {5$}',
    '${NO:-d} ${EMPTY:-d} ${SET:-$NO}': 'd d v',
    '${NO-d} ${EMPTY-d} ${SET-d}': 'd  v',
    '${NO:+$NO} ${EMPTY:+d} ${SET:+d}': '  d',
    '${NO+d} ${EMPTY+d}': ' d',
    '${SET:?why}${EMPTY?why}': 'v',
    '${NO:-${NO:-$SET}$$}!': 'v$!',
    '${NO:-{"a":1}}${constructor:-}': '{"a":1}',
    $WORDS: env.WORDS,
  };
  for (const [written, meant] of Object.entries(cases)) {
    const { a } = await processesOf(expanding(`command: [x, ${JSON.stringify(written)}]`), { env });
    t.equal(a.command[1], meant, written);
  }
});

t.test('a value stays one word', async (t) => {
  const keys = [
    `command: x $WORDS "$EMPTY" $EMPTY \${NO:-a | b} -$SET-`,
    'ready: exec:check $WORDS $SET',
    'notifier: ["n$SET=exec:tell $WORDS"]',
    'birth-deps: ${NO:-b}, $EMPTY, exec:check $LIST',
    'grace-period: $EMPTY',
    'cwd: ${NO:-dev}',
    'output: ${NO:-raw}',
  ];
  const { a } = await processesOf(expanding(keys.join('\n    ')), { env });
  t.strictSame(a.command, ['x', env.WORDS, '', '', 'a | b', '-v-']);
  const exec = (...argv) => ({ kind: 'exec', label: `exec:${argv[0]}`, argv });
  t.strictSame(a.settings, {
    ready: [exec('check', env.WORDS, 'v')],
    notifier: [{ name: 'nv', action: exec('tell', env.WORDS) }],
    'birth-deps': [{ kind: 'peer', label: 'b:ready', name: 'b', condition: 'ready' }, exec('check', 'a,b')],
    'platform-restart': 'no',
  });
  t.hasStrict(a, { cwd: '/dev', output: 'raw' });
});

t.test('a value sees the variables that are set before it', async (t) => {
  const text = `
expand: true
env: {SET: $SET-top}
processes:
  a: {command: x $SET $OWN, env: {OWN: $SET-own}}
  b: {command: 'x \${OWN:-none}'}
`;
  const { a, b } = await processesOf(text, { env });
  t.strictSame(
    [a.command, b.command],
    [
      ['x', 'v-top', 'v-top-own'],
      ['x', 'none'],
    ],
  );
  const file = `A=$SET\nB="\${A}2"\nC='$A'\nD=$$A`;
  t.strictSame(await envOf(t, file, { top: 'expand: true', env }), { A: 'v', B: 'v2', C: '$A', D: '$A' });
});

t.test('a variable that cannot be expanded is refused with its line', async (t) => {
  const doubling = Array.from({ length: 20 }, (_, n) => `V${n + 1}: $V${n}$V${n}`).join(', ');
  const cases = [
    [expanding('command: x $NO'), /:5: NO is not set: .*\$\{NO:-text\}/],
    [expanding('command:\n      - sh\n      - |\n        echo $$NO $SET\n        echo ${NO}'), /:9: NO is not set/],
    [expanding('command: x ${EMPTY:?name the host}'), /:5: EMPTY is empty: "name the host"/],
    [expanding('command: x ${SET/a/b}'), /:5: .*starts no variable/],
    [expanding('command: x ${SET:-a'), /:5: .*never closed/],
    [expanding(`command: x ${'${A:-'.repeat(5000)}`), /:5: .*nested more than 20 deep/],
    [expanding(`env: {V0: x, ${doubling}}`), /:5: .*more than 128 KiB/],
    [expanding('command: $EMPTY x'), /:4: a has no command/],
    [expanding('birth-deps: $LIST'), /:5: .*holds several items/],
    [expanding('ready: $PROBE'), /:5: .*holds a whole command/],
    [expanding('user: $EMPTY'), /:5: user: bad value "\$EMPTY"/],
    ['expand: sure\nprocesses: {a: {command: x}}', /:1: expand: bad value/],
  ];
  await refusesAll(t, cases, { env });
});
