"""Real Spark, Hadoop and the JDK under Shunt."""
