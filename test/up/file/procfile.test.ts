import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { decodeSource } from '../../../lib/documents/source.js';
import { readProcfile } from '../../../lib/up/file/procfile.js';
import { awaitFile, linesOf } from '../../support/group.js';
import { createPod } from '../../support/pod.js';
import { savedForms } from '../../support/saved-forms.js';

const read = (bytes, env = {}) =>
  readProcfile(decodeSource('Procfile', Buffer.from(bytes)), { directory: '/no/such', env, only: [] });

t.test('a Procfile runs through sh, in its directory, with its .env, until one process ends', async (t) => {
  const pod = createPod(t);
  mkdirSync(join(pod.dir, 'app'));
  const web = 'echo $PS $PORT "$KEY" $(basename $PWD) && touch up && sleep 999 | cat';
  writeFileSync(
    join(pod.dir, 'app/Procfile.dev'),
    `web: ${web}\njob: ${awaitFile('up')}; echo $PORT; sh -c 'exit $#' sh\n`,
  );
  writeFileSync(join(pod.dir, 'app/.env'), 'PORT=3000\nKEY=pa$word#1\n');
  const { code, stdout } = await pod.run(['up', 'app/Procfile.dev']);
  t.strictSame([code, linesOf('web', stdout), linesOf('job', stdout)], [0, ['web.1 3000 pa$word#1 app'], ['3100']]);
  t.hasStrict(await pod.run(['up', 'app/Procfile.dev', 'job', '--', 'a b', '; c']), {
    code: 2,
    stdout: 'job | 3100\n',
  });
});

t.test('it means the same however it was saved', async (t) => {
  const text = '# a comment\nweb:   ./serve -p $PORT\n\ncss_1:watch a:b\n';
  const expected = [
    ['web', './serve -p $PORT', '5000'],
    ['css_1', 'watch a:b', '5100'],
  ];
  for (const [title, bytes] of savedForms(text).filter(([title]) => !/documents/.test(String(title)))) {
    const { processes } = await read(bytes);
    t.strictSame(
      processes.map(({ name, command, env }) => [name, command[2], env.PORT]),
      expected,
      title,
    );
  }
});

t.test('a line that foreman would skip is refused', async (t) => {
  for (const [text, message, env] of [
    ['web: a\nworker ./work', /^Procfile:2: this line is not NAME: COMMAND/],
    ['web:', /^Procfile:1: this line is not/],
    ['web: a\nweb: b', /^Procfile:2: web is listed twice/],
    ['web: npm\u00a0start', /^Procfile:1: .*U\+00A0/],
    ['# nothing', /is empty/],
    ['web: a', /PORT is not a number/, { PORT: 'http' }],
  ])
    await t.rejects(read(text, env), { exitCode: 2, message }, String(message));
});
