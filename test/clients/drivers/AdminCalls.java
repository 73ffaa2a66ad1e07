import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.config.ConfigResource.Type;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.resource.*;

/** Goes through the Admin interface as a role, and prints a line for each call. */
public class AdminCalls {
  static void show(String name, Callable<Object> call) throws Exception {
    try {
      System.out.println(name + "\t" + call.call());
    } catch (ExecutionException e) {
      System.out.println(name + "\t" + e.getCause().getClass().getSimpleName());
    }
  }

  static List<String> sorted(Collection<?> items) {
    return items.stream().map(Object::toString).sorted().collect(Collectors.toList());
  }

  static Config config(Admin admin, Type type, String name) throws Exception {
    var resource = new ConfigResource(type, name);
    return admin.describeConfigs(List.of(resource)).all().get().get(resource);
  }

  static void topics(Admin admin) throws Exception {
    var made = admin.createTopics(List.of(new NewTopic("made", 5, (short) 1).configs(Map.of("flush.ms", "7"))));
    show("createTopics", () -> List.of(made.numPartitions("made").get(), made.replicationFactor("made").get(),
        made.config("made").get().get("flush.ms").value()));
    var byId = TopicCollection.ofTopicIds(List.of(made.topicId("made").get()));
    var longer = NewPartitions.increaseTo(7);
    show("createPartitions", () -> admin.createPartitions(Map.of("made", longer)).all().get());
    show("listTopics", () -> sorted(admin.listTopics().names().get()));
    var inPages = new DescribeTopicsOptions().partitionSizeLimitPerResponse(2);
    show("describeTopics", () -> sorted(admin.describeTopics(List.of("made", "shared"), inPages)
        .allTopicNames().get().values().stream().map(t -> t.name() + " " + t.partitions().size()).toList()));
    show("describeTopics by id", () -> admin.describeTopics(byId).allTopicIds().get().values().iterator().next().name());
    show("describeTopics hidden", () -> admin.describeTopics(List.of("hidden")).allTopicNames().get());
    var set = new AlterConfigOp(new ConfigEntry("retention.ms", "9"), AlterConfigOp.OpType.SET);
    show("incrementalAlterConfigs", () -> admin.incrementalAlterConfigs(
        Map.of(new ConfigResource(Type.TOPIC, "made"), List.of(set))).all().get());
    show("describeConfigs", () -> config(admin, Type.TOPIC, "made").entries().size());
    var first = new TopicPartition("made", 0);
    show("deleteRecords", () -> admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(0))).all().get());
    show("deleteTopics", () -> admin.deleteTopics(byId).all().get());
  }

  static void cluster(Admin admin) throws Exception {
    var cluster = admin.describeCluster(new DescribeClusterOptions().includeAuthorizedOperations(true));
    show("describeCluster", () -> List.of(cluster.clusterId().get(), cluster.controller().get().port(),
        cluster.nodes().get().size(), sorted(cluster.authorizedOperations().get())));
    show("describeAcls", () -> sorted(admin.describeAcls(AclBindingFilter.ANY).values().get().stream()
        .filter(a -> !a.entry().principal().equals("User:postgres"))
        .map(a -> a.pattern().name() + " " + a.entry().principal() + " " + a.entry().operation()).toList()));
    show("describeConfigs broker", () -> config(admin, Type.BROKER, "1").get("message.max.bytes").value());
    show("describeConfigs logger", () -> config(admin, Type.BROKER_LOGGER, "1").get("root").value());
    show("describeConfigs group", () -> config(admin, Type.GROUP, "g").get("consumer.session.timeout.ms").value());
    show("describeConfigs metrics", () -> config(admin, Type.CLIENT_METRICS, "m").get("metrics").value());
    var directory = admin.describeLogDirs(List.of(1)).allDescriptions().get().get(1).values().iterator().next();
    show("describeLogDirs", () -> sorted(directory.replicaInfos().entrySet().stream()
        .map(e -> e.getKey() + " " + e.getValue().size()).toList()));
    show("describeLogDirs disk", () -> directory.totalBytes().isPresent());
    var replica = new TopicPartitionReplica("shared", 0, 1);
    show("describeReplicaLogDirs",
        () -> admin.describeReplicaLogDirs(List.of(replica)).all().get().get(replica).getCurrentReplicaLogDir());
    var first = new TopicPartition("shared", 0);
    show("listOffsets", () -> admin.listOffsets(Map.of(first, OffsetSpec.latest())).all().get().get(first).offset());
    show("describeDelegationToken", () -> admin.describeDelegationToken().delegationTokens().get());
    show("listPartitionReassignments", () -> admin.listPartitionReassignments().reassignments().get());
    show("describeClientQuotas", () -> admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get());
    show("describeUserScramCredentials", () -> sorted(admin.describeUserScramCredentials().all().get().values()
        .stream().map(u -> u.name() + " " + u.credentialInfos().get(0).iterations()).toList()));
    show("describeUserScramCredentials other", () -> admin.describeUserScramCredentials(List.of("bob")).all().get().size());
    show("describeFeatures", () -> admin.describeFeatures().featureMetadata().get() != null);
    show("describeMetadataQuorum", () -> admin.describeMetadataQuorum().quorumInfo().get().voters().get(0).replicaId());
    show("listConfigResources", () -> sorted(admin.listConfigResources().all().get().stream()
        .map(r -> r.type() + " " + r.name()).toList()));
    show("listClientMetricsResources", () -> admin.listClientMetricsResources().all().get());
  }

  static void refused(Admin admin) throws Exception {
    var first = new TopicPartition("shared", 0);
    var acl = new AclBinding(new ResourcePattern(ResourceType.TOPIC, "shared", PatternType.LITERAL),
        new AccessControlEntry("User:bob", "*", AclOperation.READ, AclPermissionType.ALLOW));
    show("createAcls", () -> admin.createAcls(List.of(acl)).all().get());
    show("deleteAcls", () -> admin.deleteAcls(List.of(AclBindingFilter.ANY)).all().get());
    show("alterReplicaLogDirs", () -> admin.alterReplicaLogDirs(Map.of(new TopicPartitionReplica("shared", 0, 1), "/x")).all().get());
    show("createDelegationToken", () -> admin.createDelegationToken().delegationToken().get());
    show("renewDelegationToken", () -> admin.renewDelegationToken(new byte[1]).expiryTimestamp().get());
    show("expireDelegationToken", () -> admin.expireDelegationToken(new byte[1]).expiryTimestamp().get());
    show("electLeaders", () -> admin.electLeaders(ElectionType.PREFERRED, Set.of(first)).all().get());
    show("alterPartitionReassignments", () -> admin.alterPartitionReassignments(Map.of(first, Optional.empty())).all().get());
    var quota = new ClientQuotaAlteration(new ClientQuotaEntity(Map.of("user", "bob")), List.of());
    show("alterClientQuotas", () -> admin.alterClientQuotas(List.of(quota)).all().get());
    var deletion = new UserScramCredentialDeletion("bob", ScramMechanism.SCRAM_SHA_256);
    show("alterUserScramCredentials", () -> admin.alterUserScramCredentials(List.of(deletion)).all().get());
    var upgrade = Map.of("group.version", new FeatureUpdate((short) 1, FeatureUpdate.UpgradeType.UPGRADE));
    show("updateFeatures", () -> admin.updateFeatures(upgrade, new UpdateFeaturesOptions()).all().get());
    show("unregisterBroker", () -> admin.unregisterBroker(1).all().get());
    show("unregisterController", () -> admin.unregisterController(1).all().get());
    show("addRaftVoter", () -> admin.addRaftVoter(2, Uuid.randomUuid(), Set.of()).all().get());
    show("removeRaftVoter", () -> admin.removeRaftVoter(2, Uuid.randomUuid()).all().get());
    show("describeShareGroups", () -> admin.describeShareGroups(List.of("g")).all().get());
    show("listShareGroupOffsets", () -> admin.listShareGroupOffsets(Map.of("g", new ListShareGroupOffsetsSpec())).all().get());
    show("alterShareGroupOffsets", () -> admin.alterShareGroupOffsets("g", Map.of(first, 0L)).all().get());
    show("deleteShareGroupOffsets", () -> admin.deleteShareGroupOffsets("g", Set.of("shared")).all().get());
    show("describeStreamsGroups", () -> admin.describeStreamsGroups(List.of("g")).all().get());
  }

  public static void main(String[] arguments) throws Exception {
    var login = "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"secret\";";
    for (var user : Arrays.copyOfRange(arguments, 1, arguments.length)) {
      try (var admin = Admin.create(Map.of("bootstrap.servers", arguments[0], "security.protocol", "SASL_PLAINTEXT",
          "sasl.mechanism", "SCRAM-SHA-256", "sasl.jaas.config", login.formatted(user)))) {
        System.out.println("role: " + user);
        topics(admin);
        cluster(admin);
        refused(admin);
      }
    }
  }
}
