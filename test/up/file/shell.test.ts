import t from 'tap';
import { stringify } from 'yaml';
import { processesOf, refusesAll } from '../../support/up-plan.js';

const file = (keys, top = {}) => stringify({ processes: { a: { command: 'x', ...keys } }, ...top });
const EXPAND = { expand: true, env: { DIR: 'a *' } };

const SHELL_SYNTAX = [
  ['./serve --port $PORT', /a variable would not be replaced: set expand: true/],
  ['./serve --port=${PORT:-80}', /a variable would not be replaced/],
  ['./serve --port "$PORT"', /a variable would not be replaced/],
  ['./serve $1', /a \$ would stay/],
  ['./serve $@', /a \$ would stay/],
  ['touch lock.$$', /a \$ would stay/],
  ["printf $'a'", /a \$ would stay/],
  ['make -j$(nproc)', /\$\( would do nothing/],
  ['make -j`nproc`', /` would do nothing/],
  ['(make)', /\( would do nothing/],
  ['lint && test', /&& would do nothing/],
  ['serve 2>log', /> would do nothing/],
  ['rm -f *.pid', /\* would match no files: write .*sh.*-c.*, or put it in quotes/],
  ['rm "my dir"/*', /\* would match no files/],
  ['rm log.?', /\? would match no files/],
  ['rm log.[0-9]', /\[ would match no files/],
  ['mkdir /run/{a,b}', /\{ \} would stay/],
  ['echo {1..3}', /\{ \} would stay/],
  ['cat ~/.config', /~ would stay/],
  ['serve # the server', /# would start no comment/],
  ['PORT=1 env', /PORT= would be taken for a program: set PORT under env/],
  ['PORT="1 2" env', /set PORT under env/],
  ['exec ./serve', /there is no program exec: leave it out/],
  ['. ./start.sh', /there is no program \./],
];

t.test('unquoted shell syntax is refused in a command', async (t) => {
  await refusesAll(t, [
    ...SHELL_SYNTAX.map(([command, message]) => [file({ command }), message]),
    [file({ command: 'rm $DIR/*.pid' }, EXPAND), /:3: .*\* would match no files/],
    [file({ command: 'make -j$(nproc)' }, EXPAND), /:3: .*\$\( would do nothing/],
    [file({ command: 'serve $1' }, EXPAND), /:3: .*a \$ would stay/],
    [file({ command: 'cat \\\n  ~/a' }), /:3: .*~ would stay/],
  ]);
});

t.test('and in each probe and action that runs one', async (t) => {
  await refusesAll(t, [
    ...SHELL_SYNTAX.map(([command, message]) => [file({ 'post-stop': `exec:${command}` }), message]),
    [file({ ready: 'exec:true\nexec:pg_isready -p $PORT' }), /:4: .*a variable would not be replaced/],
    [file({ 'birth-deps': ['db:1', 'db:2,exec:a | b'] }), /:6: .*\| would do nothing: write exec:sh -c/],
    [file({ notifier: 'clean=exec:rm *.tmp' }), /:4: .*\* would match no files/],
    [file({ 'on-change': '/a=exec:rm $DIR/*' }, EXPAND), /:4: .*\* would match no files/],
  ]);
});

t.test('text that is quoted, or that a shell would leave alone too, stays as it is', async (t) => {
  for (const [command, words, top] of [
    [`sh -c 'rm *.pid; echo $HOME'`, ['sh', '-c', 'rm *.pid; echo $HOME']],
    ['sh -c "cd ~ && echo $(date)"', ['sh', '-c', 'cd ~ && echo $(date)']],
    [String.raw`find . -name \*.pid -exec rm {} \;`, ['find', '.', '-name', '*.pid', '-exec', 'rm', '{}', ';']],
    [
      ['rm', '*.pid', '$A', '~'],
      ['rm', '*.pid', '$A', '~'],
    ],
    ["'A=1' 'cd'", ['A=1', 'cd']],
    ['bash -ec "echo $HOME"', ['bash', '-ec', 'echo $HOME']],
    ['env PORT=1 serve'],
    ['grep ^a$ HEAD~1 a#b {{.Name}}'],
    ['[ -e file ]'],
    ['curl http://[::1]:80/a?b=1'],
    ['serve --include=*.js -c listen_addresses=* [::]:80 *:80'],
    ['echo $DIR $$HOME $$1', ['echo', 'a *', '$HOME', '$1'], EXPAND],
  ]) {
    const { a } = await processesOf(file({ command }, top));
    t.strictSame(a.command, words ?? command.split(' '), String(command));
  }
});
