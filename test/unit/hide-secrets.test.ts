import t from 'tap';
import { hideSecrets } from '../../lib/config/targets.js';

t.test('a probe whose scheme was forgotten is quoted without its secrets', async (t) => {
  const examples = {
    'app:s3@cret@db:5432': 'app:***@db:5432',
    'localhost:80/ready#header=Token:secret': 'localhost:80/ready#***',
    'localhost/ready?token=secret': 'localhost/ready?***',
    '/etc/app=me:secret@localhost/reload': '/etc/app=me:***@localhost/reload',
  };
  for (const [text, shown] of Object.entries(examples)) t.equal(hideSecrets(text), shown);
  for (const text of ['db:redy', 'envoy@localhost:99999', 'job#1', 'HUP=USR3']) t.equal(hideSecrets(text), text);
});
