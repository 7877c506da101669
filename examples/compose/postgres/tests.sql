INSERT INTO orders (total) VALUES (40), (2);
DO $$ BEGIN ASSERT (SELECT sum(total) FROM orders) = 42; END $$;
\echo tests passed
