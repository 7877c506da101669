import { createServer } from 'node:http';

const { PORT = 3000 } = process.env;

createServer((request, response) => {
  if (request.url === '/') response.end('<h1>Welcome</h1>');
  else response.writeHead(404).end();
}).listen(PORT, 'localhost', () => console.log(`listening on http://localhost:${PORT}`));
