//! Tests for each database. They are macros because sqlx's bounds would make generic ones unreadable.
//! Each needs a `start` in scope, which gives a server and its URL.

macro_rules! suite {
    ($db:ty, $parameter:literal $(, #[$ignore:meta])?) => {
        const INSERT: &str = concat!("INSERT INTO numbers VALUES (", $parameter, ")");

        async fn with_table(url: &str, max_size: u32) -> Pool<$db> {
            let pool = pool::<$db>(url, max_size);
            pool.execute("CREATE TABLE numbers (number int PRIMARY KEY)").await.unwrap();
            pool
        }

        async fn insert(executor: impl Executor<'_, Database = $db>, number: i32) -> sqlx::Result<()> {
            sqlx::query(INSERT).bind(number).execute(executor).await.map(drop)
        }

        async fn numbers(executor: impl Executor<'_, Database = $db>) -> Vec<i32> {
            sqlx::query_scalar("SELECT number FROM numbers ORDER BY number").fetch_all(executor).await.unwrap()
        }

        #[tokio::test]
        $(#[$ignore])?
        async fn query_code_for_sqlx_runs_and_only_commits_last() {
            async fn with_raw(conn: &mut <$db as sqlx::Database>::Connection, number: i32) {
                insert(conn, number).await.unwrap();
            }
            async fn with_acquire(conn: impl sqlx::Acquire<'_, Database = $db>, number: i32) {
                let mut transaction = conn.begin().await.unwrap();
                insert(&mut *transaction, number).await.unwrap();
                transaction.commit().await.unwrap();
            }

            let (_server, url) = start();
            let pool = with_table(&url, 1).await;
            insert(&pool, 1).await.unwrap();
            insert(&mut *pool.acquire().await.unwrap(), 2).await.unwrap();
            with_raw(&mut pool.acquire().await.unwrap(), 3).await;
            with_acquire(&mut pool.acquire().await.unwrap(), 4).await;

            let mut transaction = pool.begin().await.unwrap();
            with_raw(&mut transaction, 5).await;
            insert(&mut *transaction.begin().await.unwrap(), -1).await.unwrap();
            with_acquire(&mut transaction, 6).await;
            transaction.commit().await.unwrap();

            insert(&mut *pool.begin().await.unwrap(), -2).await.unwrap();
            let mut failed = pool.begin().await.unwrap();
            insert(&mut *failed, -3).await.unwrap();
            assert!(insert(&mut *failed, 1).await.unwrap_err().as_database_error().unwrap().is_unique_violation());
            drop(failed);
            pool.execute("BEGIN; INSERT INTO numbers VALUES (-4)").await.unwrap();
            pool.execute("SELECT 1; BEGIN; INSERT INTO numbers VALUES (-5)").await.unwrap();
            let mut conn = pool.acquire().await.unwrap();
            conn.as_mut().execute("BEGIN").await.unwrap();
            insert(&mut *conn, -6).await.unwrap();
            drop(conn);

            assert_eq!((numbers(&pool).await, pool.status().connects), (vec![1, 2, 3, 4, 5, 6], 1));
            pool.close().await;
            assert!(matches!(pool.acquire().await, Err(sqlx::Error::PoolClosed)));
        }

        #[tokio::test]
        $(#[$ignore])?
        async fn a_borrower_cancelled_at_any_wait_passes_nothing_on() {
            let (_server, url) = start();
            let pool = with_table(&url, 1).await;
            insert(&pool, 7).await.unwrap();
            // A new statement each time, so that the cancel can land while it is being prepared.
            let fresh = |limit: usize, kind: u8| {
                sqlx::query(sqlx::AssertSqlSafe(format!("{INSERT} -- {limit} {kind}"))).bind(-1)
            };
            for kind in 0..3 {
                for limit in 1.. {
                    let mut conn = pool.acquire().await.unwrap();
                    let outcome = if kind == 0 {
                        crate::cancel_at(limit, async {
                            conn.execute("BEGIN").await?;
                            fresh(limit, kind).execute(&mut *conn).await
                        })
                        .await
                    } else if kind == 1 {
                        crate::cancel_at(limit, async { fresh(limit, kind).execute(&mut *conn.begin().await?).await }).await
                    } else {
                        let mut transaction = conn.begin().await.unwrap();
                        let outcome = crate::cancel_at(limit, fresh(limit, kind).execute(&mut *transaction)).await;
                        drop(transaction.rollback().await);
                        outcome
                    };
                    drop(conn);
                    assert_eq!(numbers(&pool).await, [7], "kind {kind}, wait {limit}");
                    if outcome.transpose().unwrap().is_some() {
                        break;
                    }
                }
            }
        }
    };
}

/// `count`, `open` and `asleep` count the other sessions, open transactions and sleeping queries.
macro_rules! server_suite {
    ($db:ty, #[$ignore:meta], sleep: $sleep:literal, count: $count:literal, open: $open:literal, asleep: $asleep:literal) => {
        #[tokio::test]
        #[$ignore]
        async fn a_clean_loan_is_free_and_a_refusal_is_not_retryable() {
            let (server, url) = start();
            assert_no_extra_traffic::<$db>(&url, server.port).await;
            assert!(!get_connect_error::<$db>(&url.replace("only-for-tests", "mistyped")).await.contains("mistyped"));
            assert!(get_connect_error::<$db>(&format!("{url}_missing")).await.contains("_missing"));
        }

        #[tokio::test]
        #[$ignore]
        async fn a_dropped_transaction_ends_unasked_and_an_abandoned_query_keeps_its_slot() {
            let (server, url) = start();
            let pool = with_table(&url, 1).await;
            let mut transaction = pool.begin().await.unwrap();
            insert(&mut *transaction, 1).await.unwrap();
            assert_eq!(server.sql($open), "1");
            drop(transaction);
            wait_until("the rollback", async || server.sql($open) == "0").await;

            // Longer than a reset and an ordinary pool's close would wait.
            abandon(pool.execute(concat!("SELECT ", $sleep, "(7)")), async || server.sql($asleep) == "1").await;
            assert_eq!((numbers(&pool).await, server.sql($asleep)), (vec![], "0".into()));
        }

        /// Odd numbers never get as far as a commit.
        async fn handler(pool: Pool<$db>, id: i32) -> sqlx::Result<()> {
            // A statement of its own for some, so that prepares are cancelled too.
            let echo = sqlx::AssertSqlSafe(format!("SELECT CAST({} AS CHAR(4))", id % 200));
            let answer: String = sqlx::query_scalar(echo).fetch_one(&pool).await?;
            assert_eq!(answer.trim(), (id % 200).to_string());
            if id % 4 == 1 {
                let mut conn = pool.acquire().await?;
                conn.execute("BEGIN").await?;
                return insert(&mut *conn, id).await;
            }
            let mut transaction = pool.begin().await?;
            insert(&mut *transaction, id).await?;
            transaction.execute(concat!("SELECT ", $sleep, "(0.003)")).await?;
            if id % 2 == 0 { transaction.commit().await } else { Ok(()) }
        }

        #[tokio::test(flavor = "multi_thread")]
        #[$ignore]
        async fn random_cancellation_gives_no_wrong_result_and_no_session_past_the_limit() {
            let (_server, url) = start();
            let (observer, pool) = (with_table(&url, 1).await, pool::<$db>(&url, 4));
            let request = move |id| {
                let pool = pool.clone();
                async move { handler(pool, id).await.unwrap() }
            };
            let mut most = 0_i64;
            let watch = async || most = most.max(sqlx::query_scalar($count).fetch_one(&observer).await.unwrap());
            let finished = crate::run_cancellation_load(request, watch).await;
            let committed = numbers(&observer).await;
            assert!(committed.iter().all(|id| id % 2 == 0), "an abandoned insert was committed");
            assert!(finished.iter().all(|id| id % 2 == 1 || committed.contains(id)), "a commit was lost");
            assert_eq!(most, 4);
        }
    };
}
