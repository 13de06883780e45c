CREATE TABLE public.fraudscore_decisions (
    id text NOT NULL,
    "time" bigint NOT NULL,
    version text NOT NULL,
    decision text NOT NULL,
    log2_ratio double precision NOT NULL,
    threshold double precision NOT NULL,
    review_threshold double precision NOT NULL,
    amount double precision,
    features bytea NOT NULL
);
CREATE TABLE public.fraudscore_payments (
    id text NOT NULL,
    "time" bigint,
    version text,
    decision text,
    outcome smallint DEFAULT '-1'::smallint NOT NULL,
    reported bigint
);
CREATE TABLE public.fraudscore_schema (
    version integer NOT NULL
);
CREATE TABLE public.fraudscore_versions (
    version text NOT NULL,
    features json NOT NULL,
    fill json,
    edges json NOT NULL,
    shares json NOT NULL
);
INSERT INTO public.fraudscore_decisions VALUES ('retried', 1799078511962229388, 'ensemble-857906c3c56a', 'review', 7.116727017040787, 7.326089028363828, 3.83165520983471, NULL, '\x00000000000022400000000000002240');
INSERT INTO public.fraudscore_decisions VALUES ('retried', 1799078511962229389, 'ensemble-857906c3c56a', 'allow', -5.058574174715151, 7.326089028363828, 3.83165520983471, 9.99, '\x000000000000e03f000000000000d03f');
INSERT INTO public.fraudscore_decisions VALUES ('missed', 1799078511962229390, 'ensemble-857906c3c56a', 'allow', -5.058574174715151, 7.326089028363828, 3.83165520983471, NULL, '\x000000000000f0bf0000000000000000');
INSERT INTO public.fraudscore_payments VALUES ('retried', 1799078511962229389, 'ensemble-857906c3c56a', 'allow', -1, NULL);
INSERT INTO public.fraudscore_payments VALUES ('early', NULL, NULL, NULL, 1, 1799078511973720831);
INSERT INTO public.fraudscore_payments VALUES ('missed', 1799078511962229390, 'ensemble-857906c3c56a', 'allow', 1, 1799078511973720831);
INSERT INTO public.fraudscore_schema VALUES (1);
INSERT INTO public.fraudscore_versions VALUES ('ensemble-857906c3c56a', '["a", "b"]', 'null', '[[-1.306485951485583, -0.871704195156086, -0.5038225830798331, -0.23718654890405363, 0.08726025052072879, 0.369860411267939, 0.6904828585760135, 1.001569472090383, 1.5553655527853925], [-1.3152459719451628, -0.8497422307563485, -0.4959369094988141, -0.211512348319717, 0.044265382806555564, 0.3582766171446322, 0.6552171549030448, 1.0148963050221367, 1.5815110492194864], [-5.898197771696026, -5.637167195633325, -4.251864361608773, -3.8060379133035647, -3.3784569632461117, -2.6280848129147407, -2.0328915830511423, -0.776072613291866, 1.439180961553018]]', '[[0.1, 0.0, 0.0999, 0.00055, 0.09945, 0.0003, 0.0996, 0.00055, 0.09925, 0.0007, 0.09965, 0.0008, 0.0989, 0.0005, 0.09965, 0.00045, 0.0994, 0.0005, 0.09985], [0.0996, 0.00065, 0.0997, 0.0002, 0.0996, 0.0006, 0.0995, 0.00045, 0.09925, 0.0005, 0.09995, 0.0, 0.09955, 0.00055, 0.09975, 0.00035, 0.09925, 0.0006, 0.09995], [0.0512, 0.0726, 0.0605, 0.02075, 0.093, 0.00845, 0.08485, 0.01145, 0.08805, 0.01015, 0.0934, 0.0221, 0.07885, 0.0147, 0.08925, 0.00085, 0.09635, 0.00585, 0.09765]]');
ALTER TABLE ONLY public.fraudscore_decisions
    ADD CONSTRAINT fraudscore_decisions_pkey PRIMARY KEY (id, "time");
ALTER TABLE ONLY public.fraudscore_payments
    ADD CONSTRAINT fraudscore_payments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fraudscore_versions
    ADD CONSTRAINT fraudscore_versions_pkey PRIMARY KEY (version);
CREATE INDEX fraudscore_decisions_by_time ON public.fraudscore_decisions USING btree ("time");
CREATE INDEX fraudscore_payments_by_state ON public.fraudscore_payments USING btree (decision, outcome, "time", version);
